"""Which articles may be recommended, in the fewest words."""

from readnext.durations import DAY, HOUR, NEVER


class Model:
    def __init__(self):
        self.seen, self.span = {}, {}

    def poll(self, story, now):
        self.seen[story] = max(now, self.seen.get(story, 0))

    def view(self, story, now):
        if story in self.seen:
            self.poll(story, now)

    def put(self, story, now, published=None, expires=None):
        self.poll(story, now)
        self.span[story] = published or 0, expires or NEVER

    def withdraw(self, story, now):
        self.put(story, now, expires=1)

    def offered(self, now):
        spans = {story: self.span.get(story, (0, NEVER)) for story in sorted(self.seen)}
        active = {s for s in spans if now < (max(self.seen[s], spans[s][0]) // HOUR + 1) * HOUR + 30 * DAY}
        return [story for story, (start, end) in spans.items() if start <= now < end and story in active]
