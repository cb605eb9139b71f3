"""`dumps` and `loads` from `json`, or from `json_fallback` on a minimal Python without `json`."""

try:
    from json import dumps, loads
except ModuleNotFoundError:
    from purelr.utils.json_fallback import dumps, loads  # type: ignore[assignment]

__all__ = ("dumps", "loads")
