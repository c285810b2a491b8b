"""The shortest way through every process: the commands, the server, its trainer and its builder."""

from harness import Server, is_alive, run_h2n, wait_for
from harness.shop import catalogue, in_taste, purchases
from tests.service.helpers import play


def test_a_real_server_learns_a_file_and_rewards_by_itself_and_leaves_no_process(tmp_path):
    rows = (f"{each['user_id']},{each['item_id']},{each['time']}" for each in purchases())
    (tmp_path / "orders.csv").write_text("\n".join(["user,item,time", *rows]))
    with Server(tmp_path, history_timeout_seconds=30, database_timeout_seconds=30) as server:
        api = server.api()
        api.configure(epsilon=0, seed=0)
        api.put_items(catalogue())
        assert (
            "Recommendations are ready" in run_h2n("import", "events", tmp_path / "orders.csv", url=server.url).stdout
        )
        assert in_taste(api, 3, 3) > 0.8
        play(api, 5, {"1": 1}, only=["1"])
        assert api.wait_until_learned(5)["learned"] == 5
        [trainer] = server.children()
        assert server.stop() == 0
        wait_for(lambda: not is_alive(trainer), "the trainer to follow its server")
