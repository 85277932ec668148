"""The V2 protocol, through Triton's own client."""

import numpy as np
import pytest
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException

from tests.system.harness import Server
from tests.tables import flats


def tensor(name, values, datatype, binary=False):
    values = np.array(values, object if datatype == "BYTES" else float)
    return triton.InferInput(name, list(values.shape), datatype).set_data_from_numpy(
        values, binary_data=binary
    )


def test_triton_s_client_reads_metadata_and_gets_prices_and_errors(launch, tmp_path):
    api = launch(Server, f"sqlite:///{tmp_path}/olserve.db", "--no-jobs").ready()
    api.post("/v1/datasets?name=flats", content=flats().to_csv(index=False))
    for formula in ("price ~ area + zone", "price ~ area"):
        api.post("/v1/models", json={"dataset": "flats", "formula": formula, "name": "price"})
    client = triton.InferenceServerClient(api.base_url.netloc.decode())
    inputs = [tensor("zone", ["a", "z"], "BYTES"), tensor("area", [[60], [40]], "FP64")]

    assert client.is_server_live() and client.is_server_ready()
    assert client.get_server_metadata()["name"] == "olserve"
    assert client.is_model_ready("price") and not client.is_model_ready("price", "9")
    assert [(each["name"], each["datatype"]) for each in client.get_model_metadata("price")["inputs"]] == [
        ("area", "FP64"),
        ("zone", "BYTES"),
    ]

    live = client.infer("price", inputs, request_id="7")
    np.testing.assert_allclose(live.as_numpy("value"), [141.8400204, np.nan])
    assert live.as_numpy("error")[1].startswith("unseen_level")
    assert (live.get_response()["id"], live.get_response()["model_version"]) == ("7", "1")

    outputs = [triton.InferRequestedOutput("lower", binary_data=False)]
    second = client.infer("price", inputs, "2", outputs, parameters={"interval": "prediction"})
    assert second.as_numpy("lower")[1] == pytest.approx(79.83256821)

    listed = [each["name"] for each in client.get_model_metadata("price")["outputs"]]
    gappy = [
        tensor("zone", ["a", "NaN street", "a", "a"], "BYTES"),
        tensor("area", [40, 40, np.nan, -np.inf], "FP64"),
    ]
    for compression in ("gzip", "deflate"):
        outputs = list(map(triton.InferRequestedOutput, listed))
        whole = client.infer("price", gappy, "2", outputs, request_compression_algorithm=compression)
        assert [each["name"] for each in whole.get_response()["outputs"]] == listed
        np.testing.assert_allclose(whole.as_numpy("lower"), [79.83256821, 79.83256821, np.nan, np.nan])
    assert "'NaN street'" in client.infer("price", gappy).as_numpy("error")[1]

    for name, bad, reason in [
        ("other", inputs, "no model 'other'"),
        ("price", [tensor("area", [[60, 2]], "FP64")], "one column"),
        ("price", [tensor("area", [60], "FP64", binary=True)], "binary_data=False"),
        ("price", [tensor("size", [60], "FP64")], "'area' is missing"),
    ]:
        with pytest.raises(InferenceServerException, match=reason) as raised:
            client.infer(name, bad)
        assert "about:blank" not in raised.value.message() and "KeyError" not in raised.value.message()
