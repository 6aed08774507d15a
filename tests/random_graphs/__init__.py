import os

# Also when the search runs without pytest.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
