"""The tables that both the dashboard and the command line show."""
