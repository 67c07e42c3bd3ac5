from tests.factories import MemoryFactory


def test_a_connected_projects_memories_go_to_mem0(project, mem0, connect):
    connect(project, mem0)
    memory = MemoryFactory(tenant=project, memory="Likes tea")
    assert mem0.rows[memory.id]["memory"] == "Likes tea"
