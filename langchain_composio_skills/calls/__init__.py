"""The life of an app call: queued, checked, gated, sent, and recorded."""
