import typer

commands = typer.Typer()


@commands.command()
def recommenders() -> None:
    """List the recommenders, one a line: its name, then what it does."""
    from readnext.errors import UserError
    from readnext.recommenders import registry

    width = max(map(len, registry.names()))
    for name in registry.names():
        try:
            description = registry.describe(name)
        except UserError as error:
            description = f"Unusable: {error}"
        print(f"{name:{width}}  {description}")
