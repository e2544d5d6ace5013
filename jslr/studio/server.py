"""The studio's server. It answers only its own page, on this machine."""

import asyncio
import concurrent.futures
import math
import secrets
import socket
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import simplejpeg
from aiohttp import web

from jslr.errors import UserError, explained, require
from jslr.studio.workshop import Answer, Workshop

MOST_FRAME_BYTES, MOST_FRAME_SIDE, MOST_VIDEO_BYTES = 2 * 10**6, 1920, 200 * 10**6
_PAGE = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def serve(workshop: Workshop, port: int) -> None:
    with explained(f"Port {port} cannot be used; choose another with --port"):
        listening = socket.create_server(("127.0.0.1", port))
    port, token = listening.getsockname()[1], secrets.token_urlsafe(24)
    print(f"Open http://127.0.0.1:{port}/?token={token}\nCtrl-C stops the studio.", flush=True)
    web.run_app(application(workshop, port, token), sock=listening, print=None, access_log=None)


def application(workshop: Workshop, port: int, token: str) -> web.Application:
    hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}
    worker, looking = concurrent.futures.ThreadPoolExecutor(1), set[str]()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        given = request.query.get("token", "").encode(errors="replace")
        if host not in hosts or origin not in (None, f"http://{host}"):
            raise web.HTTPForbidden(text="The studio answers only its own page.")
        if not secrets.compare_digest(given, token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that `jslr studio` printed.")
        try:
            response = await handler(request)
        except (UserError, OSError) as error:
            response = web.json_response({"error": str(error)}, status=400)
        response.headers.update(_HEADERS)
        return response

    async def answer(work: Callable[..., Answer], *arguments: Any) -> web.Response:
        result = await asyncio.get_running_loop().run_in_executor(worker, work, *arguments)
        return web.json_response(result)

    def file(name: str, kind: str) -> Handler:
        text = (_PAGE / name).read_text(encoding="utf-8").replace("{{token}}", token)

        async def send(_: web.Request) -> web.Response:
            return web.Response(text=text, content_type=kind)

        return send

    def call(work: Callable[..., Answer], *names: str) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            return await answer(work, *(request.query.get(name, "") for name in names))

        return handle

    async def frame(request: web.Request) -> web.Response:
        tab, label = (request.query.get(name, "") for name in ("tab", "label"))
        jpeg, own = await request.read(), request.query.get("among") == "own"
        if tab in looking:  # a frame is dropped, never queued
            return web.json_response({"dropped": True})
        with explained("That is no frame"):
            time, sides = float(request.query["time"]), simplejpeg.decode_jpeg_header(jpeg)[:2]
            require(max(sides) <= MOST_FRAME_SIDE and math.isfinite(time), "That is no frame.")
            image = simplejpeg.decode_jpeg(jpeg)
        looking.add(tab)
        try:
            return await answer(workshop.frame, tab, image, time, label, own)
        finally:
            looking.discard(tab)

    async def look_up(request: web.Request) -> web.Response:
        too_large = f"A video may have {MOST_VIDEO_BYTES // 10**6} MB at most."
        require((request.content_length or 0) <= MOST_VIDEO_BYTES, too_large)
        with tempfile.NamedTemporaryFile() as video:
            async for chunk in request.content.iter_chunked(2**16):
                require(video.tell() + video.write(chunk) <= MOST_VIDEO_BYTES, too_large)
            video.flush()
            return await answer(
                workshop.look_up, Path(video.name), request.query.get("among") == "own"
            )

    app = web.Application(middlewares=[guard], client_max_size=MOST_FRAME_BYTES)
    app.add_routes(
        [
            web.get("/", file("page.html", "text/html")),
            web.get("/page.js", file("page.js", "text/javascript")),
            web.get("/page.css", file("page.css", "text/css")),
            web.get("/state", call(workshop.state)),
            web.get("/replay", call(workshop.replay, "example")),
            web.post("/remove", call(workshop.remove, "example")),
            web.post("/relabel", call(workshop.relabel, "example", "label")),
            web.post("/frame", frame),
            web.post("/look-up", look_up),
        ]
    )
    return app
