"""An application for gunicorn, and with a port as its argument an aiohttp server."""

import sys

BODY = b"x" * (1 << 20)


def application(_, start_response):
    start_response("200 OK", [("Content-Length", str(len(BODY)))])
    return [BODY]


if __name__ == "__main__":
    from aiohttp import web

    async def answer(_):
        return web.Response(body=BODY)

    server = web.Application()
    server.router.add_get("/{path}", answer)
    web.run_app(server, host="127.0.0.1", port=int(sys.argv[1]))
