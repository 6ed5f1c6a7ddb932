"""A temporary PostgreSQL cluster, optionally behind PgBouncer, on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.programs import find_free_port, find_program, wait_until

# Neither PostgreSQL nor PgBouncer runs as root.
SERVER_USER = "nobody" if os.geteuid() == 0 else None


def get_database_name(url):
    return url.rpartition("/")[2]


class PostgresqlCluster:
    def __init__(self, is_durable=True):
        """If `is_durable` is false, the cluster never calls fsync, which saves time."""
        self.is_durable = is_durable
        self.directory = Path(tempfile.mkdtemp(prefix="armwise-pg-"))
        if SERVER_USER:
            shutil.chown(self.directory, SERVER_USER)
        self.port = find_free_port()
        self._run_program(
            "initdb", "-D", "data", "-U", "armwise", "-A", "trust", "-E", "UTF8", "--no-sync"
        )
        self.start()

    def _run_program(self, name, *arguments):
        command = [find_program(name), *arguments]
        subprocess.run(
            command, cwd=self.directory, user=SERVER_USER, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        if not self.is_durable:
            options += (
                " -c fsync=off -c full_page_writes=off -c wal_level=minimal -c max_wal_senders=0"
            )
        self._run_program("pg_ctl", "start", "-D", "data", "-l", "log", "-w", "-o", options)

    def crash(self):
        """Stop without a checkpoint, so that the next start has to recover."""
        self._run_program("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def remove(self):
        if (self.directory / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.directory)

    def get_url(self, name):
        return f"postgresql://armwise@127.0.0.1:{self.port}/{name}"

    def execute_sql(self, statement):
        with psycopg.connect(self.get_url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def create_database(self, options=""):
        name = f"test_{secrets.token_hex(6)}"
        self.execute_sql(f"CREATE DATABASE {name} {options}")
        return self.get_url(name)

    def drop_database(self, url):
        self.execute_sql(f"DROP DATABASE {get_database_name(url)} WITH (FORCE)")

    @contextmanager
    def run_pgbouncer(self, url):
        """Yield a URL for `url` through transaction pooling, with fewer servers than clients."""
        port = find_free_port()
        config_path = self.directory / f"pgbouncer-{port}.ini"
        config_path.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=armwise\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\n"
        )
        process = subprocess.Popen([find_program("pgbouncer"), "-q", config_path], user=SERVER_USER)
        try:
            probe_command = [find_program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_until(lambda: subprocess.run(probe_command).returncode == 0)
            yield url.replace(f":{self.port}/", f":{port}/")
        finally:
            process.terminate()
            process.wait()
