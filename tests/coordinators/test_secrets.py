"""No password or key shows, however it is given."""

import pytest
from cluster import Twin
from several import Several

SECRET = "0pen5esame"
# If one were taken, it would lead to the test's own server.
MALFORMED = [
    "postgresql://binfleet:x@{secret}@{address}/books?hostaddr=127.0.0.1",
    "postgresql://{address}/{secret}@{address}/books",
    "postgresql://127.0.0.1:{secret}/x@{address}/books",
    "postgresql://binfleet:{secret}%zz@{address}/books",
    "postgresql://binfleet:{secret}@[{address}/books",
    "postgresql://{address}/books?password={secret}&none=1",
    "postgresql://{address}/books?password={secret}=",
    "postgresql:/binfleet:{secret}@{address}/books",
    "mysql://binfleet:{secret}@{address}/books",
    "host=127.0.0.1 port={port} password='{secret}",
]
WITH_PASSWORD = [
    "postgresql://binfleet:{secret}@{address}/books",
    "postgresql://binfleet@{address}/books?password={secret}",
    "host=127.0.0.1 port={port} user=binfleet password={secret}",
]


def errors(programs, postgres, url):
    """On the command line, in the environment and in a file."""
    url = url.format(secret=SECRET, address=postgres.address, port=postgres.port)
    (programs.folder / "flags.toml").write_text(f'database = "{url}"')
    own = {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port)}
    serve = "binfleetd", "coordinator", "--listen=127.0.0.1:0", "--store=store"
    move = "binfleetd", "move", "--data-dir=.", "--store=store"
    found = [
        programs.error(*serve, "--database", url, **own),
        programs.error(*move, f"--database={url}", **own),
        programs.error(*serve, BINFLEET_DATABASE=url, **own),
        programs.error(*move, BINFLEET_DATABASE=url, **own),
        programs.error(*serve, "--config=flags.toml", **own),
    ]
    assert SECRET not in "".join(found)
    return found


@pytest.mark.parametrize("url", MALFORMED)
def test_a_malformed_url_is_not_quoted(programs, postgres, url):
    assert all("--database" in one for one in errors(programs, postgres, url))


@pytest.mark.parametrize("url", WITH_PASSWORD)
def test_a_wrong_password_is_not_quoted(programs, postgres, url):
    found = errors(programs, postgres, url)
    assert all("the process list shows its password" in one for one in found[:2])
    assert all("password authentication failed" in one for one in found[2:])


def test_a_url_with_its_password_in_the_environment(programs, postgres):
    several = Several(programs, postgres)
    url = several.database.replace("binfleet@", f"binfleet:{postgres.password}@")
    flags = "--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0", "--log-level=debug", "--store=s"
    several.coordinators.append(
        programs.start("binfleetd", "coordinator", *flags, BINFLEET_DATABASE=url)
    )
    several.add_worker()
    Twin(several.connect()).run().check()
    several.check_no_secret_shows()
    several.without_secrets(several.coordinators[0].log())
    status = programs.cli("status", "--address", several.coordinators[0].address)
    assert postgres.address in several.without_secrets(status)


def test_wrong_and_misplaced_keys_are_not_quoted(programs, postgres, s3):
    several = Several(programs, postgres, s3)
    several.secrets.append(SECRET)
    for name, value, cause in [
        ("AWS_SECRET_ACCESS_KEY", SECRET, "refuses the keys"),
        ("AWS_ACCESS_KEY_ID", SECRET, "refuses the keys"),
        ("AWS_ENDPOINT_URL", f"http://key:{SECRET}@{s3.address}", "no password"),
    ]:
        several.env = postgres.env | s3.env | {name: value}
        assert cause in several.refusal()
    several.env = postgres.env | s3.env
    for several.store in f"s3://key:{SECRET}@binfleet/a", f"s3://binfleet/a?key={SECRET}":
        assert "AWS_*" in several.refusal()
