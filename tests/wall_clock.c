/* Preloaded into a process, shifts its wall clock by what the file named in WALL_CLOCK_FILE says.
 * The monotonic clock stays real. libfaketime would do, but mongod hangs under it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static volatile struct { int64_t seconds, only_pid; } *shift;
static int (*real_gettime)(clockid_t, struct timespec *);
static int (*real_clockwait)(pthread_cond_t *, pthread_mutex_t *, clockid_t, const struct timespec *);

__attribute__((constructor)) static void start(void) {
    real_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    real_clockwait = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
    const char *path = getenv("WALL_CLOCK_FILE");
    int file = path ? open(path, O_RDONLY) : -1;
    if (file < 0) return;
    void *mapped = mmap(NULL, sizeof *shift, PROT_READ, MAP_SHARED, file, 0);
    if (mapped != MAP_FAILED) shift = mapped;
    close(file);
}

static int64_t seconds(void) {
    return shift && (!shift->only_pid || shift->only_pid == getpid()) ? shift->seconds : 0;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    /* An allocator may ask before the constructor has run. */
    int failed = real_gettime ? real_gettime(clock, now) : syscall(SYS_clock_gettime, clock, now);
    if (!failed && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) now->tv_sec += seconds();
    return failed;
}

int gettimeofday(struct timeval *now, void *zone) {
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *result) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (result) *result = now.tv_sec;
    return now.tv_sec;
}

/* The kernel compares a deadline with the real clock. A wait may always end early, so one on the wall clock
 * lasts a second at most, and its caller then sees any shift. */
int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock, const struct timespec *until) {
    if (clock != CLOCK_REALTIME) return real_clockwait(cond, mutex, clock, until);
    struct timespec now, real = {until->tv_sec - seconds(), until->tv_nsec};
    real_gettime(CLOCK_REALTIME, &now);
    if (until->tv_sec - now.tv_sec - 1 <= seconds()) return real_clockwait(cond, mutex, clock, &real);
    now.tv_sec++;
    real_clockwait(cond, mutex, clock, &now);
    return 0;
}

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *until) {
    /* The condition does not tell which clock it uses, but no machine has been up for thirty years. */
    return pthread_cond_clockwait(cond, mutex, until->tv_sec > 1000000000 ? CLOCK_REALTIME : CLOCK_MONOTONIC, until);
}
