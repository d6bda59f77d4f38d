"""A store on the model of an OpenAI-compatible server. Needs `hardwon[openai]`.

So that this runs with no key, it starts such a server itself, on Hardwon's own model. For Ollama,
use `OpenAIEmbedder("nomic-embed-text", base_url="http://localhost:11434/v1")`.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import hardwon
from hardwon.adapters.embedders import OpenAIEmbedder
from hardwon.embedding import MiniLM

model = MiniLM()


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        data = [{"index": at, "embedding": row} for at, row in enumerate(model(texts).tolist())]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())


server = HTTPServer(("127.0.0.1", 0), Endpoint)
threading.Thread(target=server.serve_forever, daemon=True).start()

embedder = OpenAIEmbedder("minilm", base_url=f"http://127.0.0.1:{server.server_port}/v1")
with hardwon.open("embedders.db", embedder=embedder) as mem:
    notes = mem.collection("notes")
    notes.put(["cat", "tax"], ["The cat sleeps on the sofa.", "File taxes by April."])
    print(notes.search("Where is the pet?")[0].text)
