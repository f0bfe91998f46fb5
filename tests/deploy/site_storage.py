"""The PostgreSQL and the S3 that a site already runs, as the containers reach them."""

import contextlib

from fault_network import SUBNET
from relays import TcpRelay
from servers import Postgres, SeaweedFs


class NamespacedPostgres(Postgres):
    def _leave_root(self):
        """The test's namespace maps only root, so a further one gives that user another number."""
        self._as_user = ["--", "unshare", "--map-user=65534", "--map-group=65534", "setpriv"]


class SiteStorage(contextlib.ExitStack):
    """`variables` are the lines of `env_file`, as docs/deploying.md has them."""

    def __init__(self, folder):
        super().__init__()
        with contextlib.ExitStack() as stack:
            postgres = stack.enter_context(NamespacedPostgres(folder / "sql"))
            s3 = stack.enter_context(SeaweedFs(folder / "s3"))
            # The servers listen on loopback, and each container has a loopback of its own.
            to_postgres, to_s3 = (
                stack.enter_context(TcpRelay(server.address, host=f"{SUBNET}.1")).address
                for server in (postgres, s3)
            )
            self.variables = {
                "BINFLEET_DATABASE": postgres.new_database().replace(postgres.address, to_postgres),
                "PGPASSWORD": postgres.password,
                "BINFLEET_STORE": s3.new_store(),
                "AWS_ENDPOINT_URL": f"http://{to_s3}",
                "AWS_ACCESS_KEY_ID": s3.key,
                "AWS_SECRET_ACCESS_KEY": s3.secret,
            }
            self.env_file = folder / "storage.env"
            self.env_file.write_text("".join(f"{k}={v}\n" for k, v in self.variables.items()))
            self.push(stack.pop_all())
