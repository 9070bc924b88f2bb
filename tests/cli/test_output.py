from readnext.cli.output import print_table


def test_a_table_is_aligned_by_the_width_of_its_characters_and_steers_no_terminal(capsys):
    print_table(("Headline", "Clicks"), [("北京", 1), ("[red]\x1b[2J", 20)])
    lines = [line.rstrip() for line in capsys.readouterr().out.splitlines()]
    assert lines == ["Headline    Clicks", "─" * 18, "北京        1", "[red] [2J   20", ""]
