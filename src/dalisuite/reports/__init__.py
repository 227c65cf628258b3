"""One model of a verdict, and its writers: terminal, tables, Markdown, JUnit and pages."""
