"""Commands that join, maintain and reach member clusters."""
