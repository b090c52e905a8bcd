"""Serves Prefect's API, without its scheduler and UI, on an inherited socket."""

import gc
import socket
import sys

if __name__ == "__main__":
    gc.disable()  # collections during the imports take a third of the start-up time
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    gc.freeze()
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on"))
    server.run([socket.socket(fileno=int(sys.argv[1]))])
