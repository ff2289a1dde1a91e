"""Moving what users have stored: to a newer format, or to another database."""
