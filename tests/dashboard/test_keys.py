from playwright.sync_api import expect

from tests.chromium import static_site
from tests.dashboard.shop import accept_dialogs, press, visit


def test_a_browser_keys_snippet_fills_a_row_until_the_key_is_deleted(page, fresh, browser, tmp_path):
    fresh.call("PUT", "/placements/home", {"k": 8})
    visit(page, fresh, view="placements", id="home")
    press(page, "+ Attribute")
    page.locator("#shown").get_by_label("Attribute", exact=True).select_option("title")
    page.get_by_label("Open to browsers").check()
    press(page, "Save")
    expect(page.locator("#save-state")).to_have_text("Saved")
    with static_site(tmp_path) as origin, browser.new_page() as site:
        page.get_by_role("link", name="Keys").click()
        page.get_by_label("Name").fill(fresh.name)
        page.get_by_label("The site's addresses").fill(origin)
        press(page, "Make key")
        (tmp_path / "index.html").write_text(page.inner_text("#snippet"))
        site.goto(origin)
        expect(site.get_by_role("link", name="Green tea")).to_be_visible()
        accept_dialogs(page)
        press(page, f"Delete {fresh.name}")
        expect(page.locator("#outcome")).to_contain_text("is deleted")
        site.reload()
        expect(site.locator("ul")).to_have_attribute("data-h2n-state", "failed")


def test_a_key_that_only_reads_sees_no_users_and_is_offered_no_change(visitor, busy):
    key = busy.call("POST", "/keys", {"name": "reports", "scopes": ["read"], "bandits": [busy.name]})["key"]
    visitor.add_init_script(f"sessionStorage.setItem('h2n-admin-key', '{key}')")
    refused = []
    visitor.on("response", lambda answer: answer.status == 403 and busy.name in answer.url and refused.append(answer))
    visitor.goto(f"{busy.http.base_url}/dashboard")
    expect(visitor.get_by_label("Bandit")).to_have_value(busy.name)
    expect(visitor.locator("nav a")).to_have_text(["Overview", "Items", "Placements", "Experiments", "Model"])
    for view, name in (("users", "u1"), ("items", "tea"), ("placements", ""), ("placements", "home"), ("model", "")):
        visit(visitor, busy, view=view, id=name)
        assert visitor.locator("main button:enabled").count() == 0, view
    assert refused == []
