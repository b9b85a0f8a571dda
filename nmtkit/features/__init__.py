"""Pictures and sounds as arrays, which stand wherever source lines would."""
