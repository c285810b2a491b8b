"""nginx in front of a server, with its default limits."""

import shutil

from harness.process import MissingServer, Process

_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
    server {{ listen 127.0.0.1:{port}; {locations} }}
}}
"""


class Nginx(Process):
    def __init__(self, folder, locations):
        self._program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
        if self._program is None:
            raise MissingServer("nginx is not installed")
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        (self.folder / "nginx.conf").write_text(_CONFIGURATION.format(port=self.port, locations=locations))

    def command(self):
        return [self._program, "-p", str(self.folder), "-c", "nginx.conf", "-e", "stderr"]

    def is_ready(self):
        return self.is_listening()
