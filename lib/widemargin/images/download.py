"""Downloads that are bounded in size, time and rate, and reach only public addresses unless told otherwise.

A host is looked up once and the connection goes to the address that was checked, so a second answer from DNS cannot
lead elsewhere. Every redirect is checked in the same way. No proxy, cookie or credential is used.
"""

import http.client
import ipaddress
import socket
import ssl
import threading
import time
from contextlib import ExitStack, suppress
from functools import cache
from urllib.parse import quote, urljoin, urlsplit

from widemargin.images.limits import Limits, UnusableImage

_MAX_REDIRECTS = 5
_PORTS = {"http": 80, "https": 443}
_PUBLIC_IPV6 = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
#: Azure serves its virtual machines' platform endpoints from an address in public space.
_PLATFORM = ipaddress.ip_address("168.63.129.16")
_tls = cache(ssl.create_default_context)


def is_public(address: str) -> bool:
    """Whether an IP address belongs to the public internet. One that wraps an IPv4 address is judged by that."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        return is_public(str(inner)) if inner else ip in _PUBLIC_IPV6 and ip.is_global
    return ip.is_global and not ip.is_multicast and ip != _PLATFORM


class Downloader:
    """Threads may share one, and then share its rate."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lock, self._next_turn = threading.Lock(), 0.0

    def get(self, url: str) -> bytes:
        left = self._limits.timeout
        for _ in range(_MAX_REDIRECTS + 1):
            self._wait_for_turn()
            deadline = time.monotonic() + left
            try:
                found = self._request(url, deadline)
                if (left := deadline - time.monotonic()) <= 0:  # a body that was cut off can look complete
                    raise TimeoutError
                if isinstance(found, bytes):
                    return found
                url = urljoin(url, found)
            except UnusableImage:
                raise
            except (OSError, ValueError, http.client.HTTPException) as error:
                if time.monotonic() >= deadline:
                    raise UnusableImage(f"not downloaded within {self._limits.timeout:g} s") from error
                cause = getattr(error, "strerror", None) or type(error).__name__
                raise UnusableImage(f"download failed: {cause}") from error
        raise UnusableImage(f"more than {_MAX_REDIRECTS} redirects")

    def _wait_for_turn(self) -> None:
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next_turn)
            self._next_turn = turn + 1 / self._limits.rate
        time.sleep(turn - now)

    def _request(self, url: str, deadline: float) -> bytes | str:
        """The body, or the address to which the server redirects."""
        parts = urlsplit(url)
        if parts.scheme not in _PORTS or not parts.hostname:
            raise UnusableImage("not an http or https address")
        host, port = parts.hostname, parts.port or _PORTS[parts.scheme]
        with ExitStack() as stack:
            link = stack.enter_context(self._connect(host, port, deadline))
            # A socket's timeout starts again with every byte, so a slow trickle has to be cut off from outside.
            watchdog = threading.Timer(deadline - time.monotonic(), _cut, [stack.enter_context(link.dup())])
            watchdog.start()
            stack.callback(watchdog.cancel)
            if parts.scheme == "https":
                link = stack.enter_context(_tls().wrap_socket(link, server_hostname=host))
            connection = http.client.HTTPConnection(host, port)
            connection.sock, connection.default_port = link, _PORTS[parts.scheme]
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            connection.request("GET", quote(target, "%/?:@!$&'()*+,;=[]"), headers={"User-Agent": "widemargin"})
            response = stack.enter_context(connection.getresponse())
            if response.status in (301, 302, 303, 307, 308) and (location := response.getheader("Location")):
                return location
            if response.status != 200:
                raise UnusableImage(f"HTTP status {response.status}")
            self._limits.check_size(response.length or 0)
            body = response.read(self._limits.max_bytes + 1)
            self._limits.check_size(len(body))
            if response.length:
                raise UnusableImage("download failed: the body is incomplete")
            return body

    def _connect(self, host: str, port: int, deadline: float) -> socket.socket:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        if not self._limits.allow_private and not all(map(is_public, addresses)):
            raise UnusableImage("the address is not public (allow_private permits it)")
        for address in addresses[:-1]:
            with suppress(OSError):
                link = socket.create_connection((address, port), (deadline - time.monotonic()) / len(addresses))
                link.settimeout(self._limits.timeout)
                return link
        return socket.create_connection((addresses[-1], port), deadline - time.monotonic())


def _cut(link: socket.socket) -> None:
    with suppress(OSError):  # it may have closed meanwhile
        link.shutdown(socket.SHUT_RDWR)
