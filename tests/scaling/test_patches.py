"""Each private name of Ray's that is patched still does what the patch relies on.

No cluster starts here, so a change in Ray shows before anything can be sent.
"""

import re
from pathlib import Path
from threading import Event
from unittest.mock import MagicMock, patch

import ray
from ray._private import node, ray_constants, services, worker

from unprior.distributed.cluster import patched_ray

RAY = Path(ray.__file__).parent


def callers(call, *folders):
    """The files in these folders of Ray that make the call."""
    pattern = re.compile(rf"(?m)^[^#\n]*(?<!def )\b{re.escape(call)}\(")
    files = (file for folder in folders for file in (RAY / folder).rglob("*.py"))
    found = (file for file in files if pattern.search(file.read_text(encoding="utf-8")))
    return {file.relative_to(RAY).as_posix() for file in found}


def test_only_the_api_server_looks_up_the_cloud_and_a_head_does_not_start_it():
    core = "_private", "_common", "dashboard"
    assert callers("get_cloud_from_metadata_requests", *core) == {"_common/usage/usage_lib.py"}
    assert callers("get_cluster_config_to_report", *core) == {
        "dashboard/modules/usage_stats/usage_stats_head.py"
    }
    assert callers("services.start_api_server", *core) == {"_private/node.py"}
    source = Path(node.__file__).read_text(encoding="utf-8")
    [method] = [each for each in source.split("    def ") if "services.start_api_server(" in each]
    assert method.startswith("start_api_server(")
    with patched_ray():
        assert isinstance(node.Node.start_api_server, MagicMock)


def test_the_machines_address_is_loopback_even_if_ray_was_imported_first():
    with (
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", True),
        patch.object(worker, "_global_node", None),
        patch.object(services, "node_ip_address_from_perspective", return_value="looked up"),
    ):
        assert services.get_node_ip_address() == "looked up"
        with patched_ray():
            assert services.get_node_ip_address() in ("127.0.0.1", "::1")


def test_notices_stay_off_standard_output(capsys):
    def listen():
        driver, notice = MagicMock(), {"job_id": None, "error_message": "A worker died"}
        driver.gcs_error_subscriber.poll.side_effect = [(None, notice), ConnectionError()]
        with patch.object(worker, "_internal_kv_initialized", return_value=False):
            worker.listen_error_messages(driver, Event())
        return capsys.readouterr().out

    with patched_ray():
        assert listen() == ""
    assert "A worker died" in listen()
