"""A late copy of a change of members has no second effect."""

from harness import eventually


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
