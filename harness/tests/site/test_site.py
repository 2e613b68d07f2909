"""The site in Chromium, on invented runs whose ranking is known. `.ci/site` runs this."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

HEADER = (
    "Format,Loader,File,Backend,Call,Distribution,SizeMB,Scenario,Cache,Storage,Mode,Machine,"
    "Round,TotalNs,Baseline"
)
# The columns from `Format` to `Call`.
LOADERS = {
    "quick": "quick,quick,gguf,,quick::load(path)",
    "steady": "steady,steady,gguf,,steady::load(path)",
    "snake": "snake,Python snake,npz,numpy,snake.load(path)",
    "guest": "guest,<b>guest</b>,npz,,guest::load(path)",
}
# Milliseconds by scenario, cache state, storage and mode.
Races = dict[str, dict[str, int]]
OURS: Races = {
    "full_load,cold,local,owned": {"quick": 100, "steady": 200, "snake": 800},
    # Of the two local loads, `guest` ran only the one that it wins.
    "full_load,warm,local,owned": {"quick": 40, "steady": 40, "snake": 160, "guest": 10},
    "full_load,cold,network,owned": {"quick": 900, "steady": 300, "snake": 600},
    "zero_copy,warm,local,view": {"quick": 2, "steady": 8, "snake": 3},
}
THEIRS: Races = {"full_load,cold,local,owned": {"quick": 300, "steady": 100, "snake": 200}}
OLD: Races = {"full_load,cold,local,owned": {"quick": 500, "steady": 100}}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def write_run(folder: Path, version: str, machine: str, races: Races) -> None:
    folder.mkdir(parents=True)
    lines = [
        f"{LOADERS[name]},mixed,64,{race},{machine},{round},{time * 1_000_000 + (round - 4) * 1000}"
        + (",quick" if "guest" in times else ",snake")
        for race, times in races.items()
        for name, time in times.items()
        for round in range(9)
    ]
    (folder / "samples.csv").write_text("\n".join([HEADER, *lines, ""]))
    info = {
        "complete": True,
        "subjects": [{"name": "quick", "version": version, "contenders": ["quick"]}],
        "machines": [{"id": machine, "cpu": f"CPU {machine}"}],
    }
    (folder / "run.json").write_text(json.dumps(info))


class SiteTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        write_run(root / "results/new", "1.10.0", "m1", OURS)
        write_run(root / "results/their box #2", "1.10.0", "m2", THEIRS)
        write_run(root / "results/old", "1.9.0", "m1", OLD)
        command = [os.environ["ZTBENCH"], "publish", "--site", "site", "--title", "Loaders <&>"]
        subprocess.run(command, cwd=root, check=True, stdout=subprocess.DEVNULL)
        cls.front = (root / "site/index.html").as_uri()
        chromium = cls.enterClassContext(sync_playwright()).chromium
        cls.browser = chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)

    def open(self, query: str = "", width: int = 1400, scheme: str = "light") -> Page:
        page = self.browser.new_page(
            viewport={"width": width, "height": 900}, color_scheme=scheme, offline=True
        )
        page.set_default_timeout(10_000)
        errors = []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda message: errors.append(message.text))
        self.addCleanup(lambda: self.assertEqual(errors, []))
        self.addCleanup(page.close)
        page.goto(self.front + query)
        return page

    def ranking(self, page: Page) -> str:
        cells = page.locator("#ranking :is(.name, .score)").all_inner_texts()
        words = [it.removeprefix("Python ").split()[0].rstrip("\u00d7") for it in cells]
        return " ".join(words)

    def test_loaders_are_ranked_by_the_geometric_mean_of_the_races_that_they_share(self) -> None:
        page = self.open()
        self.assertEqual(page.inner_text("h1"), "Loaders <&>")
        # The fifth roots of 1 * 4 * 3 * 1 * 3, 2 * 4 * 1 * 4 * 1 and 8 * 16 * 2 * 1.5 * 2.
        self.assertEqual(self.ranking(page), "steady 2.00 quick 2.05 snake 3.78")
        self.assertIn("These 3 loaders share 5 of 5 races", page.inner_text("#basis"))
        self.assertIn("steady on GGUF has the lowest mean time", page.inner_text("#finding"))
        self.assertEqual(page.locator("#shared li").count(), 5)
        self.assertIn("<b>guest</b>", page.text_content("#unranked .name"))

        page.select_option("[name=group]", "4")
        expected = "<b>guest</b> 1.00 quick 4.00 steady 4.00 snake 16.0"
        self.assertEqual(self.ranking(page), expected)
        self.assertIn("Among the 3 that share 5 races, steady", page.inner_text("#basis"))
        page.reload()
        self.assertEqual(self.ranking(page), expected)

    def test_only_a_baseline_of_the_ranked_races_is_called_one(self) -> None:
        self.assertIn("The baseline, Python snake", self.open().inner_text("#finding"))
        self.assertNotIn("snake", self.open("?group=4").inner_text("#finding"))

    def test_each_filter_changes_the_ranking_and_is_held_in_the_address(self) -> None:
        for name, value, expected in [
            ("language", "python", "snake 1.00"),
            ("format", "gguf", "steady 1.52 quick 1.55"),
            ("gives", "views", "quick 1.00 snake 1.50 steady 4.00"),
            ("storage", "network", "steady 1.00 snake 2.00 quick 3.00"),
            ("cache", "cold", "steady 1.26 quick 2.08 snake 3.17"),
            ("scenario", "zero_copy", "quick 1.00 snake 1.50 steady 4.00"),
            ("machine", "m2", "steady 1.00 snake 2.00 quick 3.00"),
            ("release", "quick 1.9.0", "steady 1.00 quick 5.00"),
        ]:
            with self.subTest(name):
                page = self.open()
                page.select_option(f"[name={name}]", value)
                self.assertTrue(page.url.endswith(f"?{name}={value.replace(' ', '+')}"), page.url)
                self.assertEqual(self.ranking(page), expected)
                page.reload()
                self.assertEqual(self.ranking(page), expected)

    def test_emulated_storage_is_called_so_and_an_unknown_value_matches_nothing(self) -> None:
        page = self.open("?storage=network")
        self.assertEqual(page.inner_text("[name=storage] :checked"), "emulated network")
        self.assertIn("emulated network", page.inner_text("#basis"))
        page = self.open("?storage=tape")
        self.assertEqual(page.inner_text("#finding"), "No race matches these filters.")

    def test_a_cell_leads_to_its_race_and_its_csv_and_the_report_leads_back(self) -> None:
        page = self.open("?machine=m2")
        page.click("#matrix td a")
        race = page.locator("details:target[open]")
        self.assertIn("steady (100 ms) was fastest", race.inner_text())
        with page.expect_download() as download:
            race.get_by_text("CSV").click()
        self.assertTrue(download.value.path().read_text().startswith("Format,SizeMB"))
        page.click("header > a")
        self.assertEqual(page.url, self.front)

    def test_the_keyboard_sets_a_filter_and_opens_a_rows_intervals(self) -> None:
        page = self.open()

        def tab_to(selector: str) -> None:
            for _ in range(20):
                page.keyboard.press("Tab")
                if page.locator(f"{selector}:focus").count():
                    return
            self.fail(f"{selector} takes no focus")

        tab_to("[name=cache]")
        page.keyboard.press("ArrowDown")
        self.assertTrue(page.url.endswith("?cache=cold"), page.url)
        tab_to("#ranking summary")
        page.keyboard.press("Enter")
        row = page.inner_text("#ranking details[open]")
        for part in ["steady::load(path)", "95% interval", "200 ms to 200 ms"]:
            self.assertIn(part, row)

    def test_every_page_fits_a_phone_and_follows_dark_mode(self) -> None:
        page = self.open(width=390, scheme="dark")
        self.assertIn("quick seems to have become", page.inner_text("#history summary"))
        for address in [self.front, self.front.replace("index.html", "new/report.html")]:
            page.goto(address)
            page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
            self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), 390)
            paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
            self.assertEqual(paper, "rgb(23, 23, 23)")
