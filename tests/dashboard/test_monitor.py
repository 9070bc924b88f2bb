"""What only a series of looks at the system shows."""

from readnext.dashboard.monitor import Monitor
from readnext.storage.redis.service_registry import ServiceInstance


def test_degraded_replies_are_a_problem_only_while_they_come(system):
    member = ServiceInstance("test", [], figures={"replies": 1000, "degraded": 500})
    with system.stores() as stores:
        monitor = Monitor(stores, system.settings)

        def is_degraded(replies, degraded):
            member.figures["replies"] += replies
            member.figures["degraded"] += degraded
            stores.registry.beat(member)
            monitor.step()
            return any("degraded" in problem for problem in monitor.lasting)

        try:
            assert [is_degraded(100, 0), is_degraded(100, 0), is_degraded(100, 50)] == [False, False, True]
            assert not [is_degraded(100, 0) for _ in range(5)][-1]
        finally:
            stores.registry.leave(member)
        monitor.step()
    assert not monitor.lasting
