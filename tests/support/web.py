"""Web sites and search providers on loopback."""

import asyncio
import io
import threading
from contextlib import contextmanager

from aiohttp import web
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject


class Site:
    """`pages` maps a path to an async handler. `requests` holds all that were made."""

    def __init__(self):
        self.pages, self.requests = {}, []

    def put(self, path, **response):
        async def page(_):
            return web.Response(**response)

        self.pages[path] = page
        return self.url + path

    async def handle(self, request):
        self.requests.append(request.rel_url)
        if request.path not in self.pages:
            return web.Response(status=404)
        return await self.pages[request.path](request)


@contextmanager
def serving(host="127.0.0.1"):
    site, loop = Site(), asyncio.new_event_loop()

    async def start():
        runner = web.ServerRunner(web.Server(site.handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, host, 0).start()
        return runner

    runner = loop.run_until_complete(start())
    site.port = runner.addresses[0][1]
    site.url = f"http://{host}:{site.port}"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield site
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def pdf(text):
    """A PDF of one page that says this."""

    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, file = PdfWriter(), io.BytesIO()
    page = writer.add_blank_page(600, 800)
    font = names(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = names(Font=names(F1=font))
    content = ContentStream(None, writer)
    content.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode())
    page.replace_contents(content)
    writer.write(file)
    return file.getvalue()
