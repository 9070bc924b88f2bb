"""Readers are routed by the plan in the cache, and by the settings while no plan can be served."""

import asyncio
from collections import Counter
from threading import Event

from readnext.experiments.phases import Phase, Plan, Split, Variant
from readnext.gateway.cache import ModelCache
from readnext.gateway.variant_router import VariantRouter
from readnext.recommenders import registry
from readnext.serving.state import PublisherState
from readnext.settings import Settings

SETTINGS = Settings(recommender="trending")
STARTED = Phase("p").start("test", [Variant("a", "ring", 1), Variant("b", "popular", 3)])
READERS = [str(number) for number in range(2000)]


def routed(test):
    """Runs a test with a router, and a function that puts a plan in its cache."""

    async def main(caplog, monkeypatch):
        cache = ModelCache(None)  # it is never run, so it needs no Redis

        def publish(phase):
            cache.states = {"p": PublisherState(plan=Plan(phase))} if phase else {}
            cache.has_new_plan.set()

        async with asyncio.timeout(60):
            await test(VariantRouter(SETTINGS, cache), publish, caplog, monkeypatch)

    return lambda caplog, monkeypatch: asyncio.run(main(caplog, monkeypatch))


def serving(router, publisher="p"):
    return {router.arm_for(publisher, reader).chain[0][0] for reader in READERS}


async def until_serving(router, *recommenders):
    while serving(router) != {*recommenders}:
        await asyncio.sleep(0.01)


@routed
async def test_readers_are_split_by_the_weights_and_other_publishers_are_not(router, publish, *_):
    publish(STARTED)
    await router.catch_up()
    arms = [router.arm_for("p", reader) for reader in READERS]
    assert {(arm.chain[0][0], *arm[1:4]) for arm in arms} == {
        ("ring", 1, "a", 0.25),
        ("popular", 1, "b", 0.75),
    }
    assert [arm.variant for arm in arms] == ["ab"[Split(STARTED).assign(reader)] for reader in READERS]
    assert 420 < Counter(arm.variant for arm in arms)["a"] < 580
    assert serving(router, "other") == {"trending"}


@routed
async def test_each_new_plan_is_followed_and_so_is_its_removal(router, publish, *_):
    promoted = STARTED.promote("a")
    for phase, expected in ((promoted, "ring"), (promoted.reset(), "trending"), (promoted, "ring")):
        publish(phase)
        await until_serving(router, expected)
        assert router.arm_for("p", "reader")[1:4] == (0, "", 1.0)
    publish(None)
    await until_serving(router, "trending")


@routed
async def test_the_old_plan_serves_until_every_new_recommender_is_loaded(router, publish, _, monkeypatch):
    publish(STARTED.promote("a"))
    await router.catch_up()
    has_begun, may_finish, chain_for = Event(), Event(), registry.chain_for

    def slowly(*arguments):
        has_begun.set()
        may_finish.wait(60)
        return chain_for(*arguments)

    monkeypatch.setattr(registry, "chain_for", slowly)
    publish(STARTED)
    await asyncio.to_thread(has_begun.wait, 60)
    meanwhile = serving(router)
    may_finish.set()
    assert meanwhile == {"ring"}
    await until_serving(router, "ring", "popular")


@routed
async def test_a_variant_that_cannot_run_leaves_all_readers_to_the_settings(router, publish, caplog, _):
    publish(Phase("p").start("test", [Variant("a", "ring"), Variant("b", "no-such")]))
    await router.catch_up()
    assert serving(router) == {"trending"}
    assert "no-such cannot run here" in caplog.text
