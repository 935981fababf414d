"""A copy of a request has no second effect."""

from concurrent.futures import ThreadPoolExecutor

from harness import eventually

COPIES = 16


def test_a_late_copy_of_an_add_does_not_undo_a_removal(cluster):
    cluster.start(coordinators=3, workers=0)
    node = cluster.followers()[0]

    def names():
        return [member["name"] for member in cluster.api.get("/v1/cluster")["members"]]

    def add():
        return cluster.leader().api.request("POST", "/v1/cluster/members", {"address": node.address}, key="add").status

    # It is a member already, as when an earlier attempt got as far as Raft and no further.
    eventually(lambda: cluster.api.events("members-changed"), "the members to be noted")
    assert add() == 200
    cluster.cli("cluster", "remove", node.name)
    assert add() == 200
    assert node.name not in names()


def test_copies_of_a_request_that_overlap_all_succeed_and_take_effect_once(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=10))
    supervisor.wait_caught_up()

    def send_copies(method, route, body=None):
        def send(_):
            return standalone.api.request(method, supervisor.path + route, body, key=method)

        with ThreadPoolExecutor(COPIES) as pool:
            assert [reply for reply in pool.map(send, range(COPIES)) if reply.status != 200] == []

    send_copies("POST", "/reprocess", {"from": "earliest"})
    eventually(lambda: supervisor.events("reread-finished"), "the reprocessing")
    send_copies("DELETE", "")
    assert len(supervisor.events("reread-requested")) == len(supervisor.events("supervisor-deleted")) == 1
