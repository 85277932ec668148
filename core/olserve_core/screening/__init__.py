"""Rules of thumb about columns and prices: identifiers, free text and placeholder values."""
