"""Earlier formats, converted where they are opened. The rest of the code knows only today's.

Format 1 is release 0.1.0's, and format 2 is 0.2.0's. Each function passes today's through.
"""
