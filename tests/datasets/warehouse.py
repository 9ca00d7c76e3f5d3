"""A Databricks workspace with one table, as its Statement Execution API shows it."""

import base64
import json

from tests.fakes.server import Response, Server

TOKEN = "dapi-0123456789abcdef"
CLIENT = ("client-1", "client-secret-0123456789")
STATEMENTS = "/api/2.0/sql/statements"


class Warehouse(Server):
    """Sends two rows a chunk. `states` are gone through one a request, and the last one stays."""

    def __init__(self):
        super().__init__(self._answer)
        self.rows = []
        self.states = ["SUCCEEDED"]
        self.manifest = {}
        self.failure = None  # an answer to give in place of any statement's

    @property
    def environment(self):
        return {"DATABRICKS_HOST": self.url, "DATABRICKS_TOKEN": TOKEN, "DATABRICKS_WAREHOUSE_ID": "wh1"}

    @property
    def queries(self):
        return [request.json for request in self.posts if request.path == STATEMENTS]

    def _answer(self, request):
        if request.path == "/.well-known/databricks-config":
            return Response({"oidc_endpoint": f"{self.url}/oidc", "workspace_id": "1"})
        if request.path == "/oidc/.well-known/oauth-authorization-server":
            return Response({"authorization_endpoint": f"{self.url}/authorize", "token_endpoint": f"{self.url}/token"})
        if request.path == "/github-token":
            return Response({"value": "github-jwt"})
        if request.path == "/token":
            basic = f"Basic {base64.b64encode(':'.join(CLIENT).encode()).decode()}"
            if request.headers["Authorization"] == basic or b"subject_token=github-jwt" in request.body:
                return Response({"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600})
            return Response({"error": "invalid_client", "error_description": "Client authentication failed"}, 401)
        if not request.path.startswith(STATEMENTS):
            return Response({"error_code": "NOT_FOUND", "message": "No such API"}, 404)
        if (given := request.headers["Authorization"]) != f"Bearer {TOKEN}":
            return Response({"error_code": "PERMISSION_DENIED", "message": f"Invalid access token {given}"}, 403)
        return self.failure or self._statement(request.path)

    def _statement(self, path):
        if path.endswith("/cancel"):
            return Response({})
        if "/chunks/" in path:
            return Response(self._chunk(int(path.rpartition("/")[2])))
        state = self.states.pop(0) if len(self.states) > 1 else self.states[0]
        document = {"statement_id": "s1", "status": {"state": state}}
        if state == "FAILED":
            document["status"]["error"] = {"error_code": "BAD_REQUEST", "message": "[TABLE_OR_VIEW_NOT_FOUND]"}
        if state == "SUCCEEDED":
            columns = [{"name": name, "type_name": "STRING"} for name in ("inputs", "expectations")]
            manifest = {"schema": {"columns": columns}, "total_row_count": len(self.rows)} | self.manifest
            document |= {"manifest": manifest, "result": self._chunk(0)}
        return Response(document)

    def _chunk(self, index):
        rows = self.rows[2 * index : 2 * index + 2]
        cells = [[cell if isinstance(cell, str | None) else json.dumps(cell) for cell in row] for row in rows]
        more = {"next_chunk_index": index + 1} if 2 * index + 2 < len(self.rows) else {}
        return {"chunk_index": index, "data_array": cells, **more}
