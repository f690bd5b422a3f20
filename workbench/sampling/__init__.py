"""From a log density to draws. Nothing here knows a particular model."""
