import typer

commands = typer.Typer()


@commands.command()
def recommenders() -> None:
    """List the recommenders, one a line: its name, then what it does."""
    from readnext.recommenders import registry

    width = max(map(len, registry.names()))
    for name in registry.names():
        print(f"{name:{width}}  {registry.describe(name)}")
