"""What `/docs` fills in runs on the demo, each as the first thing that a reader tries."""

from olserve.processes.demo import load_demo

NEEDS_MORE = {"import_model", "link_dataset", "list_levels"}
"""An exported document, a source of files, and a model with a random factor."""


def bodies(operation, schemas):
    if "requestBody" not in operation:
        return [{}]
    kind, content = next(iter(operation["requestBody"]["content"].items()))
    if "example" in content:
        return [{"json" if kind == "application/json" else "content": content["example"]}]
    return [{"json": each} for each in schemas[content["schema"]["$ref"].rpartition("/")[2]]["examples"]]


def test_every_example_runs_on_the_demo(client, context):
    load_demo(context.settings, "http://localhost")
    document = client.get("/openapi.json").json()
    tried = []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            needed = {
                each["name"]: each.get("example")
                for each in operation.get("parameters", ())
                if each["required"]
            }
            if None in needed.values() or operation["operationId"] in NEEDS_MORE:
                continue
            for body in bodies(operation, document["components"]["schemas"]):
                reply = client.request(method, path.format(**needed), headers={"Prefer": "wait=300"}, **body)
                assert reply.is_success, (method, path, reply.text)
                tried.append(operation["operationId"])
    assert {"predict", "create_model", "create_comparison", "derive_dataset"} <= set(tried)
