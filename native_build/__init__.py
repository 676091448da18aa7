"""Put native libraries into wheels: fetch or build them, stage, verify, repair and pack.

Nothing here names a library. A project copies this folder unchanged and describes its libraries
in `pins.toml`, whose tables are the classes of `native_build.pins`.
"""
