import typer

from readnext.cli.options import AsJson, Config, Dir, load_settings, open_stores
from readnext.cli.output import print_table
from readnext.errors import UserError

commands = typer.Typer()


@commands.command()
def weights(folder: Dir = None, config: Config = None, as_json: AsJson = False) -> None:
    """Show the weights that cold-start has learnt for each publisher, and their boosts."""
    import orjson

    from readnext.recommenders.algorithms.cold_start import WEIGHTS
    from readnext.storage.redis import lists

    with open_stores(load_settings(folder, config)) as stores:
        rows = [
            {"publisher": each.publisher, "recommender": each.owner, **row}
            for each in lists.statuses(stores.redis)
            if each.owner.partition(":")[0] == "cold-start"
            for row in lists.read_state(stores.redis, each.publisher).models[each.owner].get(WEIGHTS, ())
        ]
    if not rows:
        raise UserError(
            'cold-start has published nothing: set recommender = "cold-start" and send it articles'
        )
    if as_json:
        print(orjson.dumps(rows).decode())
    else:
        shown = [row | {"weight": f"{row['weight']:.4f}"} for row in rows]
        print_table([key.capitalize() for key in rows[0]], (list(row.values()) for row in shown))
