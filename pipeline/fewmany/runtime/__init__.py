"""What every stage needs: settings, errors, stores, work folders and progress."""
