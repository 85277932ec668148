import csv
import json
import signal
import socket
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

import olserve
from olserve.cli import main
from tests.system.harness import until


@pytest.fixture
def run(client, url, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("OLSERVE_URL", url)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["olserve", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ((ended.value.code or 0), len(err.splitlines())) == (status, bool(status)), err
        return out + err

    return run


def test_a_fit_reads_as_in_r(run):
    lines = [
        " ".join(line.split()) for line in run("fit", "homes", "price ~ area + I(2 * area)").splitlines()
    ]
    assert lines[3:8] == [
        "Coefficients: (1 not defined because of singularities)",
        "Estimate Std. Error t value Pr(>|t|)",
        "(Intercept) 8.368 6.45525 1.296 0.2425",
        "area 2.220 0.08952 24.794 2.83e-07 ***",
        "I(2 * area) NA NA NA NA",
    ]
    assert "Residual standard error: 6.25 on 6 degrees of freedom" in lines


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["datasets"], "homes@1"),
        (["models", "price"], "live"),
        (["show", "dataset", "homes"], "30 to 110"),
        (["select", "homes", "price ~ area + beds"], "31.01923"),
        (["select", "homes", "price ~ area + zone", "--method", "all_subsets"], "131.6"),
        (["validate", "price", "--method", "loo"], "Optimism"),
        (["compare", "price", "price@1", "--method", "loo"], "MSE gap"),
        (["diagnose", "price"], "breusch_pagan"),
        (["evaluate", "price", "homes"], "of 8 rows"),
        (["evaluate", "price", "homes", "--by", "zone"], "Coverage"),
        (["validate", "price", "--method", "loo", "--by", "area"], "30 to 45"),
        (["comparables", "price", "area=62", "--column", "zone"], "150.0     150.0  a"),
        (["schema", "price"], "30 to 110"),
        (["predict", "price", "area=40", "--interval", "prediction", "--explain"], "97.1545  79.8326"),
        (["predict", "price", '[{"area": 80}]'], "185.941"),
        (["promote", "price@1"], "price@live is price@1"),
        (["report", "price"], "model-price@1.html"),
        (["export", "price"], "model-price@1.json"),
        (["download", "homes"], "dataset-homes@1.csv"),
    ],
)
def test_commands_print_text_or_json(run, arguments, text):
    assert text in run(*arguments)
    assert json.loads(run(*arguments, "--json"))


def test_a_later_version_is_not_taken_for_the_live_one(run):
    run("export", "price", "-o", "m.json")
    assert "two@1" in run("import", "m.json", "--name", "two")
    assert "olserve promote two@2" in run("fit", "homes", "price ~ beds", "--name", "two")
    assert "Deleted model two@2" in run("delete", "model", "two@latest")


def test_users_text_stays_text(run, tmp_path):
    level = "\x1b]0;x\x07[bold]\x9b2J"
    (tmp_path / "odd.csv").write_text(f"z,y\n=1+1,1\n=1+1,2\n{level},3\n{level},5\n", encoding="utf-8")
    shown = run("upload", "odd.csv", "--name", "odd") + run("fit", "odd", "y ~ 0 + z", "--name", "odd")
    shown += run("show", "model", "odd", "--json") + run("show", "model", level, status=1)
    assert r"z[\x1b]0;x\x07[bold]\x9b2J]" in shown and not {"\x1b", "\x07", "\x9b"} & set(shown)
    run("predict", "odd", "odd.csv", "-o", "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        first = next(csv.DictReader(file))
    assert (first["z"], float(first["predicted_value"])) == ("'=1+1", pytest.approx(1.5))


def test_a_file_is_priced_however_it_was_saved_and_is_not_kept(run, client, tmp_path):
    (tmp_path / "new.csv").write_text("größe;area\na;40,0\nb;\n", encoding="cp1252")
    before = client.list(olserve.Dataset)
    shown = run("predict", "price", "new.csv", status=1)
    assert "97.1545" in shown and "1 of 2 rows failed" in shown
    assert client.list(olserve.Dataset) == before


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["fit", "homes", "price ~ aera"], 1, "'area'"),
        (["upload", "absent.csv"], 1, "absent.csv"),
        (["predict", "price", "{area"], 1, "not JSON"),
        (["predict", "price", "area=1", "area=2"], 1, "once"),
        (["models", "--url", "localhost"], 1, "http://"),
        (["validate", "price", "--method", "best"], 2, "kfold"),
        (["fit", "homes"], 2, "--target"),
        (["upload", "homes.csv", "--type", "zip"], 2, "COLUMN:"),
    ],
)
def test_an_error_is_one_line(run, arguments, status, text):
    assert text in run(*arguments, status=status)


def test_an_absent_server_is_one_line(run):
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        assert "olserve serve" in run(
            "models", "--url", f"http://127.0.0.1:{idle.getsockname()[1]}", status=1
        )


def test_ctrl_c_cancels_the_job(client, url):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 151))).add_prefix("x")
    command = [sys.executable, "-m", "olserve", "select", client.upload(noise).id, "x0 ~ ."]
    command += ["--method", "all_subsets", "--url", url]
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    listen = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        (job,) = until(lambda: client.jobs(olserve.Selection, "running"))
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == f"Interrupted. The selection {job.id} has status 'cancelled'.\n"
    assert process.returncode == 130
    assert [each.id for each in client.jobs(olserve.Selection, "cancelled")] == [job.id]


def test_a_file_is_uploaded_with_overrides_derived_and_downloaded(run, tmp_path):
    (tmp_path / "raw.csv").write_text(
        "a,b,c,d\nid,x,y,day\n1,-999,5,24-03-25\n2,-999,5,24-03-25\n3,4,6,24-04-02\n"
    )
    run("upload", "raw.csv", "--name=raw", "--skip=1", "--na", "-999", "--exclude=id", "--year-first")
    run("derive", "raw", '{"op": "distinct"}', "--name=once")
    run("download", "once", "--columns=day", "--columns=x", "--output=once.csv")
    assert (tmp_path / "once.csv").read_text() == '"day","x"\n"2024-03-25",\n"2024-04-02",4\n'


def test_the_next_questions_are_printed(run, client):
    model = client.fit("homes", "price ~ area | zone").id

    assert "Joint F: 6.02 on 1 and 6 DF" in run("hypotheses", "price", "area = 2")
    assert "0.008015" in run("covariance", "price", "--term", "area")
    assert "2.220" in run("margins", "price", "--slope", "area")
    assert run("design", "price", "--limit", "1").split() == ["row", "(Intercept)", "area", "1", "1", "30"]
    assert [level["n_obs"] for level in json.loads(run("levels", model, "--json"))] == [3, 3, 2]
    assert [line.split()[:2] for line in run("levels", model).splitlines()][-1] == ["c", "2"]
    assert client.covariance("price").matrix.loc["area", "area"] == pytest.approx(0.08952**2, rel=1e-3)
    assert client.margins(model, by="zone").rows.index.tolist() == ["a", "b", "c"]
    assert client.design("price").loc[2, "area"] == 45
