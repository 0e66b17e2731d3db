"""Tell each of Ray's processes its host's address. Ray would look up a route to the internet for it."""

import os
import sys


class _BeforeRayServices:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "ray._private.services":
            from ray._common import network_utils

            network_utils.node_ip_address_from_perspective = lambda address=None: os.environ["HOST_ADDRESS"]


sys.meta_path.insert(0, _BeforeRayServices)
