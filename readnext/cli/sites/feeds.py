import typer

from readnext.cli.options import Config, Dir, load_settings, open_stores
from readnext.cli.output import print_table
from readnext.errors import UserError

commands = typer.Typer()


@commands.command()
def feeds(folder: Dir = None, config: Config = None) -> None:
    """Show how the polling of each feed or news sitemap is going."""
    from datetime import UTC, datetime

    from readnext.durations import SECOND
    from readnext.storage.mongo.feed_states import FeedStates
    from readnext.workers.jobs.feed_poller import feeds_in

    settings = load_settings(folder, config)
    if not feeds_in(settings):
        raise UserError('the settings name no feed: add feeds = ["https://..."] under [publishers.ID]')
    with open_stores(settings) as stores:
        states = {feed: FeedStates(stores.mongo).load(feed) for feed in feeds_in(settings)}
    rows = (
        (
            feed.publisher,
            feed.name,
            len(state.sent),
            f"{datetime.fromtimestamp(state.polled / SECOND, UTC):%F %T} UTC" if state.polled else "not yet",
            state.problem or state.left_out,
        )
        for feed, state in states.items()
    )
    print_table(("Publisher", "Feed", "Articles", "Polled", "Problem"), rows)
