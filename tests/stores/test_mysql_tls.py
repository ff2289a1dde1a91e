"""What a MySQL URL says of TLS is what the connection does."""

import contextlib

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


@pytest.mark.parametrize(
    ("in_file", "host", "query", "refusal"),
    [
        ("ssl-ca={files}/ca.pem", "localhost", "ssl_mode=REQUIRED", None),
        ("ssl-ca={files}/ca.pem", "localhost", "ssl_mode=VERIFY_CA", None),
        ("ssl-ca={files}/ca.pem", "127.0.0.1", "ssl_mode=VERIFY_IDENTITY", None),
        ("ssl-ca={files}/ca.pem", "localhost", "ssl_mode=VERIFY_IDENTITY", "mismatch"),
        ("ssl-ca={files}/other.pem", "127.0.0.1", "ssl_cert={files}/server.pem", "verify failed"),
        ("ssl-mode=VERIFY_CA", "127.0.0.1", "", "verify failed"),
    ],
)
def test_an_option_file_adds_to_the_url(secure, files, tmp_path, in_file, host, query, refusal):
    (options := tmp_path / "my.cnf").write_text(f"[client]\n{in_file.format(files=files)}")
    query = f"read_default_file={options}&{query.format(files=files)}"
    with pytest.raises(StoreError, match=refusal) if refusal else contextlib.nullcontext():
        use(f"mysql://secure:secure@{host}:{secure.port}/tasks?{query}")


@pytest.mark.parametrize("secure", ["mariadb"], indirect=True)
def test_djangos_worker_checks_the_certificate_as_django_does(secure, files, tmp_path):
    (options := tmp_path / "my.cnf").write_text(f"[client]\nssl-ca={files}/other.pem")
    trusting = {"ssl": {"ca": f"{files}/ca.pem"}}
    own = {"cert": f"{files}/server.pem", "key": f"{files}/server.pem"}
    site = Site.on_this_python(tmp_path)
    for host, given, status, words in [
        ("localhost", trusting, 1, "mismatch"),
        ("127.0.0.1", {"read_default_file": str(options), "ssl": own}, 1, "verify failed"),
        ("127.0.0.1", trusting, 0, "ready"),
    ]:
        default = database(f"mysql://secure:secure@{host}:{secure.port}/tasks", OPTIONS=given)
        site.settings = {"DATABASES": {"default": default}}
        command = ["list"] if status else ["run", "--once"]
        assert words in site.manage("actors", *command, status=status)


def test_djangos_worker_requires_the_tls_that_the_project_does(mariadb, tmp_path):
    default = database(mariadb.new_store(), OPTIONS={"ssl": {"check_hostname": False}})
    site = Site.on_this_python(tmp_path, DATABASES={"default": default})
    assert "SSL is required" in site.manage("actors", "list", status=1)


@pytest.mark.parametrize("query", ["ssl_mode=REQUIRED", "ssl_verify_cert=true"])
def test_it_does_not_go_on_without_the_tls_that_it_requires(mariadb, query):
    with pytest.raises(StoreError, match="SSL is required"):
        use(f"{mariadb.new_store()}?{query}")
