/// Sleeps in a method.
module store;

extern (C) int pause();
extern (C) long write(int, const(char)*, size_t);

struct Table
{
    void insert(int count)
    {
        write(1, "ready\n", 6);
        while (count)
            pause();
    }
}

extern (C) int main()
{
    Table().insert(1);
    return 0;
}
