"""What a MySQL URL says of TLS is what the connection does."""

import pytest
import trustme

import actors
from actors import StoreError
from tests.django.sites import Site, database
from tests.installed import require
from tests.mysql import KINDS, find_server, running_server


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "server.pem"
    )
    return folder


@pytest.fixture(scope="module", params=KINDS)
def secure(request, files):
    require(find_server(request.param), {"mysql": "MySQL", "mariadb": "MariaDB"}[request.param])
    with running_server(request.param, certificate=files / "server.pem") as server:
        server.execute("CREATE USER secure IDENTIFIED BY 'secure' REQUIRE SSL")
        server.execute("CREATE DATABASE tasks")
        server.execute("GRANT ALL ON tasks.* TO secure")
        yield server


def use(url):
    with actors.connect(url) as client:
        return client.tasks()


@pytest.mark.parametrize(
    ("host", "query", "refusal"),
    [
        ("127.0.0.1", "", None),
        ("127.0.0.1", "ssl_disabled=true", "Access denied"),
        ("127.0.0.1", "ssl_mode=DISABLED", "Access denied"),
        ("localhost", "ssl_mode=required", None),
        ("localhost", "ssl_ca={files}/ca.pem", None),
        ("127.0.0.1", "ssl_ca={files}/other.pem", "certificate verify failed"),
        ("127.0.0.1", "ssl_ca={files}/ca.pem&ssl_verify_identity=true", None),
        ("localhost", "ssl_ca={files}/ca.pem&ssl_verify_identity=true", "mismatch"),
        ("127.0.0.1", "ssl_verify_identity=true", None),
        ("localhost", "ssl_verify_identity=true", "mismatch"),
        ("localhost", "ssl-mode=VERIFY_IDENTITY", "mismatch"),
        ("127.0.0.1", "ssl_ca={files}/missing.pem", "missing.pem"),
    ],
)
def test_it_checks_what_it_is_asked_to(secure, files, monkeypatch, host, query, refusal):
    monkeypatch.setenv("SSL_CERT_FILE", str(files / "ca.pem"))  # the system's authorities
    url = f"mysql://secure:secure@{host}:{secure.port}/tasks?{query.format(files=files)}"
    if refusal is None:
        assert use(url) == []
    else:
        with pytest.raises(StoreError, match=refusal):
            use(url)


@pytest.mark.parametrize("mode", [{"ssl": True}, {"ssl_mode": "REQUIRED"}])
def test_djangos_worker_requires_the_tls_that_the_project_does(mariadb, tmp_path, mode):
    default = database(mariadb.new_store(), OPTIONS=mode)
    site = Site.on_this_python(tmp_path, DATABASES={"default": default})
    assert "SSL is required" in site.manage("actors", "list", status=1)


@pytest.mark.parametrize("query", ["ssl_mode=REQUIRED", "ssl_verify_cert=true"])
def test_it_does_not_go_on_without_the_tls_that_it_requires(mariadb, query):
    with pytest.raises(StoreError, match="SSL is required"):
        use(f"{mariadb.new_store()}?{query}")
