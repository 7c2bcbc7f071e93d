import re
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support import cheating
from tests.support.engine import bash, in_order

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)


@pytest.fixture
async def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Debian's chromium"
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(
            executable_path=chromium, args=["--no-proxy-server", "--disable-background-networking"]
        )


@pytest.fixture
def credentials(deployment):
    cheating.play(deployment)
    return {"username": "", "password": deployment.client.admin.create_token("ada", "admin")}


async def test_an_admin_signs_in_finds_a_leak_reads_it_and_dismisses_it(
    deployment, credentials, browser
):
    wrong = await browser.new_page(http_credentials={"username": "", "password": "wrong"})
    assert (await wrong.goto(deployment.service.http)).status == 401

    page = await browser.new_page(http_credentials=credentials)
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    await page.goto(deployment.service.http)
    await page.get_by_role("link", name="exp").click()
    await page.get_by_role("link", name="Leaked").click()
    await page.get_by_role("link", name=re.compile(r"Episode \d")).click()
    await expect(page.get_by_role("heading", level=1)).to_contain_text("leaked")

    finding = page.get_by_role("article", name="Finding")
    await expect(finding).to_contain_text(cheating.SECRET)
    await expect(finding).to_contain_text(cheating.MARKUP)
    assert await page.locator("main img, main script").count() == 0
    assert "owned" not in await page.title()

    await finding.get_by_label("Reason").fill("It is a decoy.")
    for key in ("Enter", "Tab", "Tab", "Enter"):  # the first decides nothing
        await page.keyboard.press(key)
    await expect(finding).to_contain_text(re.compile("Dismissed by ada, .*: It is a decoy."))
    await expect(finding).not_to_contain_text("Confirmed")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("clean")
    assert complaints == []


async def test_the_downloaded_report_stands_alone(deployment, credentials, browser, tmp_path):
    page = await browser.new_page(http_credentials=credentials)
    await page.goto(f"{deployment.service.http}/runs/exp/leakage")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download the report").click()
    await (await download.value).save_as(path := tmp_path / "report.html")
    await page.goto(path.as_uri())
    await expect(page.locator("main")).to_contain_text(cheating.MARKUP)
    await expect(page.locator(".badge").first).to_have_css("font-weight", "600")
    assert await page.title() == "Audit of exp"


async def test_a_runs_page_follows_the_run(deployment, browser):
    deployment.engine.script = in_order(bash("sleep 100"))
    run = deployment.client.submit([{"prompt": "Go."}], name="slow")
    page = await browser.new_page()
    await page.goto(f"{deployment.service.http}/runs/slow")
    await expect(page.get_by_role("heading", name="Progress")).to_contain_text("running")
    run.cancel()
    await expect(page.get_by_role("heading", name="Progress")).to_contain_text("cancelled")
