"""Downloads. Only the test's own loopback server is contacted; other addresses go to the rule as plain text."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.image_server import serving
from widemargin.images import download
from widemargin.images.download import Downloader, is_public
from widemargin.images.limits import Limits, UnusableImage


@pytest.fixture
def server():
    with serving(b"picture") as running:
        yield running


def allowed(**limits):
    return Downloader(Limits(**{"allow_private": True, "rate": 1000} | limits))


def test_the_address_rule():
    private = ["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.0.7", "100.64.0.1"]
    private += ["224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1", "fd00::1", "fec0::1", "ff0e::1"]
    private += ["::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:0a00:0001::", "2001::1"]
    assert [address for address in private if is_public(address)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]))


@pytest.mark.parametrize("host", ["127.0.0.1", "2130706433", "127.1"])
def test_loopback_is_not_contacted_by_default_however_it_is_spelt(server, host):
    with pytest.raises(UnusableImage, match="not public"):
        Downloader(Limits()).get(f"http://{host}:{server.server_port}/image")
    assert server.requests == []


def test_a_redirect_is_checked_like_the_first_address(server, monkeypatch):
    verdicts = iter([True, False])
    monkeypatch.setattr(download, "is_public", lambda _: next(verdicts))
    with pytest.raises(UnusableImage, match="not public"):
        Downloader(Limits()).get(f"{server.url}/redirect/{server.url}/image")
    assert len(server.requests) == 1


def test_an_allowed_download_follows_redirects_and_quotes_its_path(server):
    assert allowed().get(f"{server.url}/redirect//image") == b"picture"
    assert allowed().get(f"{server.url}/image/é 1%202?a=b#c") == b"picture"
    assert server.requests[-1][0] == "/image/%C3%A9%201%202?a=b"


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("absent", "HTTP status 404"),
        ("loop", "more than 5 redirects"),
        ("redirect/file:///picture.png", "not an http or https address"),
        ("claims/2000000", "larger than 1 MB"),
        ("claims/100", "incomplete"),
        ("endless", "larger than 1 MB"),
    ],
)
def test_a_bad_answer_gives_its_reason(server, path, reason):
    with pytest.raises(UnusableImage, match=reason):
        allowed(max_mb=1).get(f"{server.url}/{path}")


@pytest.mark.parametrize("part", ["headers", "body"])
def test_a_trickle_is_cut_off(server, part):
    with pytest.raises(UnusableImage, match=r"not downloaded within 0\.2 s"):
        allowed(timeout=0.2).get(f"{server.url}/trickle/{part}")


def test_https_does_not_fall_back_to_plain_text(server):
    with pytest.raises(UnusableImage):
        allowed(timeout=1).get(f"https://127.0.0.1:{server.server_port}/image")
    assert server.requests == []


def test_threads_share_the_rate(server):
    downloader, start = allowed(rate=25), time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(downloader.get, [f"{server.url}/image"] * 6))
    assert all(at - start >= turn / 25 for turn, at in enumerate(sorted(at for _, at in server.requests)))
