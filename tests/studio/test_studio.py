import concurrent.futures
import json
import shutil
import urllib.error
import urllib.request

import numpy as np
import pytest

from jslr.recognition.dictionary import Dictionary
from jslr.video.clip import encode_frame
from tests.helpers import jslr, save_pose
from tests.videos import counting, write_video

JPEG, MARKUP = encode_frame(np.zeros((480, 640, 3), np.uint8)), "<img onerror=alert(1) src=x>"


def ask(url, body=None, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, body, headers), timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def test_the_page_teaches_recognises_and_corrects_by_keyboard(studio, mine, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    expect, flags = playwright.expect, ["--use-fake-device-for-media-stream"]
    expect.set_options(timeout=40_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.goto("{}/?token={}".format(*studio))
        expect(page.locator("#retry")).to_be_visible()
        expect(page.locator("#hint")).to_contain_text("then try again")
        page.context.grant_permissions(["camera"])
        page.locator("#retry").press("Enter")
        expect(page.locator("#hint")).to_contain_text("No hand is seen")

        page.get_by_label("Its name").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator("#signs button")).to_have_count(3)
        expect(page.locator("#answer")).to_have_text(MARKUP)
        assert page.locator("img").count() == 0 and Dictionary.load(mine).signs == {MARKUP: 3}

        page.locator("#signs button").first.press("Enter")
        page.get_by_label("Its sign").fill("other")
        page.keyboard.press("Enter")
        expect(page.locator("#signs strong")).to_have_text(["other", MARKUP])
        page.locator("#signs button").first.press("Enter")
        page.get_by_role("button", name="Remove", exact=True).press("Enter")
        expect(page.locator("#signs button")).to_have_count(2)
        assert Dictionary.load(mine).signs == {MARKUP: 2}

        page.locator("#video").set_input_files(mine)
        expect(page.locator("#problem")).to_contain_text("That file cannot be used")
        browser.close()
    assert not faults


def test_only_its_own_page_is_answered(studio):
    address, token = studio
    assert ask(f"{address}/state?token={token}")[0] == 200
    for path in ("/", "/state", "/page.js", "/state?token=%C3%A9", f"/state?token={token[:-1]}"):
        assert ask(address + path)[0] == 403
    for headers in ({"Origin": "http://example.org"}, {"Origin": "null"}, {"Host": "example.org"}):
        assert ask(f"{address}/remove?token={token}", b"", **headers)[0] == 403
    assert ask(f"{address}/frame?token={token}&time=1", b"no picture")[0] == 400
    assert ask(f"{address}/frame?token={token}&time=1", bytes(2 * 10**6 + 1))[0] == 413


def test_a_dropped_video_is_looked_up(studio, tmp_path):
    video = write_video(tmp_path / "a.mp4", counting(40)).read_bytes()
    status, body = ask("{}/look-up?token={}&among=model".format(*studio), video)
    assert status == 200 and len(json.loads(body)["signs"]) == 5


def test_two_tabs_and_enroll_lose_nothing(studio, mine, clips, tmp_path):
    def record(tab):
        url = "{}/frame?token={}".format(*studio) + f"&tab={tab}&label=tab{tab}&time="
        answers = (json.loads(ask(f"{url}{at / 15 + tab / 50}", JPEG)[1]) for at in range(100))
        return sum("saved" in answer for answer in answers)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        saved = pool.map(record, (1, 2))
        for at in range(4):
            clip = save_pose(tmp_path / f"{at}.npz", clips[at][1])
            assert jslr("enroll", "asl2000", clip, "--label=shell", "--out", mine) == 0
        counts = dict(zip(("tab1", "tab2"), saved, strict=True)) | {"shell": 4}
    assert min(counts.values()) >= 2 and counts.items() <= Dictionary.load(mine).signs.items()
