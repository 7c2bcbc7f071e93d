"""The admin pages and the audit report. What a policy or a task wrote is only ever text."""
