"""A model behind any WSGI server, threaded or pre-forking.

    gunicorn --chdir examples --workers 2 --threads 4 'serve:create_app("digits.tflite")'

POST a JSON object of inputs by name, and get the outputs by name. One model serves all threads.
With a Lite model, `--preload` loads it once for all workers. Leave that out for a SavedModel or a
GraphDef, since libtensorflow does not survive a fork.
"""

import json

import tfpkg

MAX_BODY = 16 << 20


def create_app(source):
    """The WSGI application for one model that gives numbers."""
    model = tfpkg.load(source, threads=1)  # The server's workers already keep every core busy.

    def answer(environ):
        if environ["REQUEST_METHOD"] != "POST":
            return "405 Method Not Allowed", {"error": "use POST"}
        try:
            length = int(environ.get("CONTENT_LENGTH") or 0)
            if not 0 <= length <= MAX_BODY:
                return "413 Content Too Large", {"error": f"the limit is {MAX_BODY} bytes"}
            outputs = model(json.loads(environ["wsgi.input"].read(length)))
        except (ValueError, RecursionError) as error:  # tfpkg refuses inputs with a ValueError.
            return "400 Bad Request", {"error": str(error)}
        return "200 OK", {name: array.tolist() for name, array in outputs.items()}

    def app(environ, start_response):
        status, result = answer(environ)
        body = json.dumps(result).encode()
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        start_response(status, headers)
        return [body]

    return app
