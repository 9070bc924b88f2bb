import pytest

from readnext.durations import DAY
from readnext.gateway.addresses import ProxyDetector, Pseudonyms

READERS = [f"198.51.100.{number}" for number in range(1, 31)]
DIRECT = [(reader, "", "Firefox") for reader in READERS]
PROXIED = [("10.0.0.7", reader, "Firefox") for reader in READERS]


def detector_after(calls, detector=None):
    detector = detector or ProxyDetector()
    for call in calls:
        detector.note(dict(zip(("X-Client-Address", "X-Claimed-Address", "User-Agent"), call, strict=True)))
    return detector


CASES = {
    "no proxy": (DIRECT, None),
    "a trusted proxy": ([(reader, f"{reader}, 10.0.0.7", "Firefox") for reader in READERS], None),
    "an untrusted one": (PROXIED, "10.0.0.7"),
    "one beside direct probes": (PROXIED + DIRECT[:3], "10.0.0.7"),
    "one that adds no header": ([("10.0.0.7", "", f"Firefox/{n}") for n in range(9)], "10.0.0.7"),
    "a CDN's many": ([(f"8.0.0.{n}", reader, "") for n, reader in enumerate(READERS)], "a public address"),
    "an office": (DIRECT + [("8.0.0.1", "", f"Firefox/{n}") for n in range(99)], None),
    "those of one IPv6 network": (DIRECT[:10] + [(f"2001:db8::{n}", "forged", "") for n in range(150)], None),
    "a reader's forged headers": (DIRECT[:10] + [("8.0.0.1", f"{n}", f"{n}") for n in range(150)], None),
}


@pytest.mark.parametrize(("calls", "proxy"), CASES.values(), ids=CASES)
def test_a_proxy_is_told_from_the_calls(calls, proxy):
    assert detector_after(calls).check(0) == proxy


def test_the_finding_follows_a_change_of_the_network():
    assert (detector := detector_after(PROXIED)).check(0)
    assert not detector_after(DIRECT, detector).check(1)
    assert detector_after(PROXIED, detector).check(4000)


def test_a_pseudonym_depends_on_the_secret_the_publisher_the_address_and_the_day():
    def name(secret="s", publisher="p", client="192.0.2.1", time=0):
        return Pseudonyms(secret).for_day(publisher, client, time)

    assert name() == name(time=DAY - 1)
    assert name() not in (name(secret="t"), name(publisher="q"), name(client="192.0.2.2"), name(time=DAY))
