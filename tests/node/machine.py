"""A virtual machine under QEMU's software emulation, which keeps the kubelet and its rules off the host.

Its network is closed. It reaches the loopback ports that it was given, at HOST_ADDRESS, the machines that
it is cabled to, and nothing else.
"""

import json
import socket
import subprocess
import time
from base64 import b64decode, b64encode
from contextlib import ExitStack, contextmanager

from tests.node.images import FILES
from tests.support.waits import eventually

ADDRESS, HOST_ADDRESS = "10.0.2.15", "10.0.2.100"
MEMORY = "5G"
PATIENCE_SECONDS = 1200
"""For any one step. Emulation is some 20 times slower than the host, and the host may be busy."""
_KERNEL_OPTIONS = (
    "root=/dev/vda rw init=/sbin/node-init console=ttyS0 quiet panic=-1 net.ifnames=0"
    # QEMU translates code anew at every new address, and a timer is costly to emulate.
    " mitigations=off norandmaps highres=off"
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def cable():
    """The two ends of an Ethernet cable between machines. Its frames are datagrams on the host's loopback."""
    with socket.socket(type=socket.SOCK_DGRAM) as one, socket.socket(type=socket.SOCK_DGRAM) as other:
        for end in (one, other):
            end.bind(("127.0.0.1", 0))
        ports = one.getsockname()[1], other.getsockname()[1]
    return ports, ports[::-1]


class Machine:
    """Runs commands in the machine, through QEMU's guest agent."""

    def __init__(self, folder, qemu):
        self.folder, self._qemu = folder, qemu

    def power_off(self):
        self._qemu.kill()
        self._qemu.wait()

    def run(self, script, stdin=b""):
        """What the shell script prints. It must succeed."""
        command = {"path": "/bin/sh", "arg": ["-ec", script], "input-data": b64encode(stdin).decode()}
        started = self._call("guest-exec", command | {"capture-output": True})
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (status := self._call("guest-exec-status", started))["exited"]:
            assert time.monotonic() < deadline, f"{script!r} did not end"
            time.sleep(0.5)
        output, errors = (b64decode(status.get(key, "")).decode() for key in ("out-data", "err-data"))
        assert status.get("exitcode") == 0, f"{script!r} failed:\n{output}{errors}"
        return output

    def write(self, path, content):
        self.run(f"mkdir -p $(dirname {path}); cat > {path}", content.encode())

    def start(self, name, command):
        """Keep a program running, as systemd would. It logs to /var/log/NAME.log."""
        loop = f"echo $$ > /sys/fs/cgroup/daemons/cgroup.procs; while :; do GOGC=400 {command}; sleep 5; done"
        self.run(f"setsid sh -c '{loop}' > /var/log/{name}.log 2>&1 &")

    def _call(self, command, arguments):
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(PATIENCE_SECONDS)
            channel.connect(str(self.folder / "agent.sock"))
            channel.sendall(json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n")
            with channel.makefile() as replies:
                reply = json.loads(replies.readline())
        assert "return" in reply, reply
        return reply["return"]


@contextmanager
def booted(images, disk, folder, *, host_ports, guest_ports=None, cables=(), memory=MEMORY):
    """A machine that writes to this qcow2 disk, and is switched off without warning after the block.

    `host_ports` are what it may reach. `guest_ports` maps a port on the host's loopback to one of its own.
    `cables` are ends from `cable`, which become eth1, eth2 and so on.
    """
    folder.mkdir(parents=True, exist_ok=True)
    console = folder / "console.log"
    with ExitStack() as stack:
        output = stack.enter_context(console.open("wb"))
        command = _qemu(images, disk, folder, _network(host_ports, guest_ports or {}), cables, memory)
        qemu = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        )
        stack.callback(qemu.terminate)

        def takes_commands():
            text = console.read_text(errors="replace")
            assert qemu.poll() is None, f"the machine has stopped:\n{text[-4000:]}"
            return "/dev/vport" in text

        eventually(takes_commands, "the machine to boot", seconds=PATIENCE_SECONDS)
        machine = Machine(folder, qemu)
        machine.run((FILES / "tune.sh").read_text())
        yield machine


def _network(host_ports, guest_ports):
    # A forward to `tcp:` carries one connection only. One to `cmd:` runs the command for every connection.
    outward = (
        f"guestfwd=tcp:{HOST_ADDRESS}:{port}-cmd:socat -lf/dev/null STDIO TCP:127.0.0.1:{port}"
        for port in host_ports
    )
    inward = (f"hostfwd=tcp:127.0.0.1:{outer}-{ADDRESS}:{inner}" for outer, inner in guest_ports.items())
    return ",".join(["user,id=net,restrict=on,ipv6=off", *outward, *inward])


def _qemu(images, disk, folder, network, cables, memory):
    options = [
        ("-accel", "tcg"),
        # Wider vectors than this model's are slower to emulate than to do without.
        ("-cpu", "Westmere"),
        ("-smp", "1"),
        ("-m", memory),
        ("-display", "none"),
        ("-serial", "stdio"),
        ("-kernel", images.folder / "kernel"),
        ("-initrd", images.folder / "initrd"),
        ("-append", _KERNEL_OPTIONS),
        ("-drive", f"file={disk},format=qcow2,if=virtio,cache=unsafe"),
        ("-netdev", network),
        ("-device", "virtio-net-pci,netdev=net,romfile="),
        ("-device", "virtio-rng-pci"),
        ("-device", "virtio-serial-pci"),
        ("-chardev", f"socket,id=agent,path={folder / 'agent.sock'},server=on,wait=off"),
        ("-device", "virtserialport,chardev=agent"),
    ]
    for number, (own, peer) in enumerate(cables):
        mac = f"52:54:00:01:{own >> 8:02x}:{own & 255:02x}"
        options += [
            ("-netdev", f"socket,id=cable{number},localaddr=127.0.0.1:{own},udp=127.0.0.1:{peer}"),
            ("-device", f"virtio-net-pci,netdev=cable{number},mac={mac},romfile="),
        ]
    return [
        "qemu-system-x86_64",
        "-nodefaults",
        "-no-reboot",
        *(str(word) for pair in options for word in pair),
    ]
