"""A bridge with a network namespace for each node. Clients and services are on the bridge itself."""

from .system import run

HUB = "10.77.0.1"
UPSTREAM_PORT, DATABASE_PORT, S3_PORT, GRPC_PORT = 9000, 5432, 8333, 8083


def make_bridge() -> None:
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "hub", "up", "address", "02:00:00:00:00:01", "type", "bridge")
    run("ip", "address", "add", f"{HUB}/24", "dev", "hub")


class Namespace:
    def __init__(self, index: int) -> None:
        self.name, self.address = f"n{index}", f"10.77.0.{10 + index}"
        self.enter = ["nsenter", f"--net=/run/netns/{self.name}"]
        run("ip", "netns", "add", self.name)
        peer = ["peer", "name", "eth0", "netns", self.name]
        run("ip", "link", "add", self.name, "up", "master", "hub", "type", "veth", *peer)
        run(*self.enter, "ip", "address", "add", f"{self.address}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            run(*self.enter, "ip", "link", "set", link, "up")

    def cut(self, hooks: list[str], ports: list[int], verdict: str = "drop") -> None:
        """Stops what goes to or comes from these ports, as `input`, as `output` or both."""
        listed = ", ".join(map(str, ports))
        rules = ["add table ip fault"]
        for hook in hooks:
            rules.append(f"add chain ip fault {hook} {{ type filter hook {hook} priority 0; }}")
            for end in ("sport", "dport"):
                rules.append(f"add rule ip fault {hook} tcp {end} {{ {listed} }} {verdict}")
        run(*self.enter, "nft", "; ".join(rules))

    def heal(self) -> None:
        run(*self.enter, "nft", "delete table ip fault")
