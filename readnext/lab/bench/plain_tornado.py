"""The yardstick: a Tornado handler that decodes the form and its JSON, and does nothing else."""

import asyncio
import json
import sys

from tornado.web import Application, RequestHandler


class Plain(RequestHandler):
    def post(self) -> None:
        self.get_body_argument("type", "")
        json.loads(self.get_body_argument("body", "{}"))


async def _serve(port: int) -> None:
    Application([("/orp", Plain)]).listen(port, "127.0.0.1")
    print("listening", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
